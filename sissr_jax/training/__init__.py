"""From a config to a finished run: data, patches, the step and the loop."""
