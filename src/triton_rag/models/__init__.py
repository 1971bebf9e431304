"""Downloads and exports models, once. Only the `export_*` modules import torch, in a process of their own."""
