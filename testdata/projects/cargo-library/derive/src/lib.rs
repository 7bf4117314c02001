pub use left::WHO;
