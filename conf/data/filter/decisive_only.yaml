# Both sides of the games that someone won.
defaults: [none, _self_]

decisive_only: true
