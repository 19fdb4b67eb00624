"""How each family of models is tuned and fitted. `table` lists them all.

scikit-learn, LightGBM and XGBoost are slow to load, so each is imported by the functions that use
it.
"""
