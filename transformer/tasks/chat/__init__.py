"""Fine-tuning a pretrained decoder-only model on chats, with the loss on the replies."""
