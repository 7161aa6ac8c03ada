"""Records labelled captures with real tools, between network namespaces with no route out."""
