//! The samples and stacks of an ETL. A stack is written in events of its own, after the event that it belongs to.
//!
//! | File | Its job |
//! |---|---|
//! | `definitions` | A first pass, for what stacks refer to |
//! | `images`, `keys` | Two kinds of definition: where code lay, and what stack keys stand for |
//! | `pass` | The main pass, which turns addresses into frames |
//! | `halves` | Joins the kernel and user halves of a stack, and finds the event that owns it |

mod definitions;
mod halves;
mod images;
mod keys;
mod pass;

pub use pass::read;
