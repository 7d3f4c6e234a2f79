"""Informer caches: the objects that a watch has delivered, and indexes over them."""
