//! command_lines
