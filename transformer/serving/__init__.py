"""An HTTP server that speaks LibreTranslate's API. It needs the extra `serve`."""
