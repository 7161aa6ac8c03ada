"""The one path from any source, through the model and the incidents, to the sinks."""
