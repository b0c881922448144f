//! Reading and patching clients, on tiny class files that have the shapes of real ones.

mod assembler;
mod commands;
mod patch;
mod tables;
