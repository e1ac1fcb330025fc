<?xml version="1.0" encoding="UTF-8"?>
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:param name="plant"/>

  <xsl:template match="/">
    <xsl:apply-templates select="ZORDER01/IDOC/Z1ORDER"/>
  </xsl:template>

  <xsl:template match="Z1ORDER">
    <Order number="{NUMBER}" currency="{CURRENCY}" plant="{$plant}">
      <Customer><xsl:value-of select="CUSTOMER"/></Customer>
      <xsl:for-each select="Z1ITEM">
        <Item material="{MATERIAL}" quantity="{QUANTITY}"><xsl:value-of select="TEXT"/></Item>
      </xsl:for-each>
    </Order>
  </xsl:template>
</xsl:stylesheet>
