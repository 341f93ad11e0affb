//! The readers of the table beside the command line: the web pages and MCP.
