//! Reading and patching game clients and their sources, without running them.
