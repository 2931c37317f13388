"""Files in and out, through a scratch database."""
