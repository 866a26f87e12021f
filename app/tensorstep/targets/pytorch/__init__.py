"""An unmodified PyTorch script, seen op by op. All of this runs as a guest in the user's interpreter."""
