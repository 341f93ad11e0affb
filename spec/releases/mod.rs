//! Installing, upgrading and looking after ocx2 itself.

mod doctor;
mod installing;
mod operating;
mod switching;
