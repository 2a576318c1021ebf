"""The five attentions, each behind the interface of `Kernel`."""
