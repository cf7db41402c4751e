"""The encoder-decoder, the interface that training and search see, and the model file."""
