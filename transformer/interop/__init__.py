"""Other toolkits: Neutron data in, CTranslate2 out, Hugging Face both ways."""
