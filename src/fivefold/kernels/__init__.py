"""Hot loops: arrays in, arrays out. Each is serial and frees the GIL; `threads` spreads them."""
