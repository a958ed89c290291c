"""From a phrase to ranked concepts with confidences."""
