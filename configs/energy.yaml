# A building's daily energy use from temperature and occupancy, on synthetic meter readings.
data: meter-readings
model: least-squares
algorithm: reshuffle
alpha: 0.05
batch_size: 16
epochs: 20
seed: 0
