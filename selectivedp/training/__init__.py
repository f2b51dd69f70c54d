"""Methods as lists of phases over views, run by one loop. `trainer` joins the parts."""
