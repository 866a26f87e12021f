"""Cut some ops out of a model, as a model of their own."""
