"""The calculations and the plots with which `rodeo answers` answers the seven questions."""
