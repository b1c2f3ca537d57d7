"""The whole service on a made-up stream, with a live view."""
