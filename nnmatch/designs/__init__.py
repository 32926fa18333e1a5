"""Ways to make the arms comparable. Each supplies weights; `schemes` lists them."""
