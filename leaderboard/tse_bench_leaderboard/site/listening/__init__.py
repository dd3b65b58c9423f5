"""The pages that play trials: their cards, audio previews and transcript differences."""
