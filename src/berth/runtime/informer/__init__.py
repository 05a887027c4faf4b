"""Lists and watches objects, and caches them."""
