"""Ways to make the arms comparable. Each supplies weights; `registry` lists them."""
