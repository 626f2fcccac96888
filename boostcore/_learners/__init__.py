"""Tree parameters, and the back ends that tree growth runs on."""
