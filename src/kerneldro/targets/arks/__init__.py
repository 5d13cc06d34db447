"""ERM, ARKS, WRM and PGD training on Fashion-MNIST, under attack."""
