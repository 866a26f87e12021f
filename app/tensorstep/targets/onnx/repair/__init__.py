"""Put ops of a converted model back to the precision of its original."""
