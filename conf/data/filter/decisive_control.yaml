# Both sides of decisive games, cut to the size of winner_only.
defaults: [none, _self_]

decisive_only: true
same_size_as: winner_only
