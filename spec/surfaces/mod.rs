//! The web pages, MCP and the terminal.
