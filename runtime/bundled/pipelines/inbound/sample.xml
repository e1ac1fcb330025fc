<?xml version="1.0" encoding="UTF-8"?>
<Order number="4711" currency="EUR">
  <Customer>C1000</Customer>
  <Item material="BOLT-M8" quantity="200">Hex bolt, 8 mm</Item>
  <Item material="NUT-M8" quantity="200">Mutter für M8</Item>
</Order>
