//! The task graph as DOT, as Mermaid and as a page. An arrow goes from a task to one that waits for it.

mod drawing;
mod page;

pub use drawing::Drawing;
