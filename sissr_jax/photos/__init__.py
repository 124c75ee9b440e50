"""From a photo to a cube: its camera and illuminant, white patch or colour chart."""
