"""Quality control: empty droplets, dying cells and doublets."""
