name: squares
width: ${size.width}
layers: ${size.layers}
heads: ${size.heads}
mlp_ratio: 2
dropout: 0.0

history: 8  # how many last moves mark their squares; 0 for none
ratings: true
outcome_conditioning: true  # conditions on the result, for --play-for win
attack_inputs: true  # per square, how many pieces of each kind attack it
attack_bias: true  # attention favours or avoids squares that attack each other
offset_bias: true  # attention favours or avoids squares by their distance in ranks and files
legal_loss: true  # the softmax runs over legal moves, not over all pairs of squares
move_inspector: true  # scores each move by what the piece would attack on arrival
lookahead: false  # scores each move by the threats on the board after it
outcome_weight: 0.1  # of the win/draw/loss head in the loss; 0 removes the head
clock: false  # reads both clocks and the time control
think_weight: 0.0  # of a head for the time that a person spends on the move, such as 0.5

# Input dropout: the share of training rows without each input, so that it is optional.
hide_history: 0.1
hide_ratings: 0.2
hide_outcome: 0.5
hide_clock: 0.1
