//! Turns recordings made elsewhere into captures.
