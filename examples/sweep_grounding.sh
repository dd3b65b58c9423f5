# From a sweep of the grounding strength λ to a figure. For real speech, add to the first command:
# --suite libri2mix-clean --split dev --data DIR
tse-bench run --system qwen-fixed-csg --set grounding.strength=0,0.5,1,2 --metric wer --metric dnsmos-p808
tse-bench plot --x grounding.strength --x-label λ --metric wer --metric dnsmos-p808 -o figure.pdf
