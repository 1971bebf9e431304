"""HTML, and the formats that hold it: EPUB, Markdown and notebooks."""
