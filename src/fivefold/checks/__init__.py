"""What a careful colleague would look for in the rows that were read, before learning from them."""
