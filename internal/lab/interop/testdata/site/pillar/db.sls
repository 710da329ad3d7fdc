db: primary
