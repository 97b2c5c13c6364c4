"""Documents with labelled spans, as annotation tools and fewlabel's projects save them."""
