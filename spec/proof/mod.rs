//! Crashes, properties and compatibility.
