pub use right::WHO;
