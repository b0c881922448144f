//! Containers, reference tables, groups, stores and configs.
