"""Fixed feature maps, one file each. Their public home is ``skbayes.features``."""
