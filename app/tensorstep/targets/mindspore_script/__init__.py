"""MindSpore as a framework of the script target. Its files are read in `targets/mindspore`."""
