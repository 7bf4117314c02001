pub use derive::WHO;
