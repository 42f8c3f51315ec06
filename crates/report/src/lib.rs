//! A saved run as Markdown, SVG and terminal tables.
